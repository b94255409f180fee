# Model-written question templates over COCO's classes.

# Questions that name the thing.
thing:
  - What color is the {}?
  - What color is this {}?
  - What kind of {} is this?
  - What type of {} is shown?
  - Where is the {}?
  - What is the {} made of?
  - What shape is the {}?
  - What brand is the {}?
  - What is written on the {}?
  - Is the {} old or new?
  - How big is the {}?
  - What is the {} used for?
animal:
  - What color is the {}?
  - What is the {} doing?
  - What kind of {} is this?
  - Where is the {}?
  - Is the {} young or old?
person:
  - What is the person doing?
  - Who is in the picture?
  - How old is this person?
  - Is this a man or a woman?
  - Is the person standing or sitting?
  - Who is this?
several:
  - How many {} are there?
  - How many {} can you see?
  - What color are the {}?
  - What kind of {} are these?
  - Where are the {}?
people:
  - How many people are there?
  - What are the people doing?
  - Who is in the picture?
main:
  - What is this?
  - What is shown in the picture?
  - What is this a photo of?
scene:
  - Where was this picture taken?
  - What place is this?
  - Is this indoors or outdoors?
  - What time of day is it?
plurals: {knife: knives, mouse: mice, sheep: sheep, bus: buses, bench: benches, couch: couches, sandwich: sandwiches,
  wine glass: wine glasses, toothbrush: toothbrushes, skis: skis, scissors: scissors}
animals: [bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe]
surfaces: [dining table, bed, couch, bench, chair]

# Asked when one thing of these classes touches a person.
with_person:
  What is the person holding?: [umbrella, frisbee, baseball bat, tennis racket, cell phone, remote, cup, bottle, wine glass,
    knife, toothbrush, teddy bear, book, scissors, hot dog, donut, sandwich, banana, kite, handbag, hair drier]
  What is in the person's hand?: [frisbee, baseball bat, baseball glove, tennis racket, cell phone, remote, cup, bottle,
    wine glass, knife, fork, spoon, toothbrush, scissors]
  What is the person riding?: [bicycle, motorcycle, horse, elephant, skateboard, surfboard, snowboard]
  What is the person standing on?: [skis, skateboard, surfboard, snowboard]
  What is the person carrying?: [backpack, handbag, suitcase, umbrella]
  What is the person sitting on?: [bench, chair, couch, bed]
  What is the person eating?: [pizza, donut, cake, sandwich, hot dog, banana, apple]

# Questions that describe the thing, asked when only one thing in the photo fits.
described:
  What animal is this?: [bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe]
  Which pet do people keep at home?: [cat, dog]
  What has feathers and wings?: [bird]
  Which animal gives milk or wool?: [cow, sheep]
  Which animal lives in the wild?: [elephant, bear, zebra, giraffe]
  What vehicle is shown?: [bicycle, car, motorcycle, airplane, bus, train, truck, boat]
  What do people travel in?: [car, airplane, bus, train, boat]
  What has two wheels?: [bicycle, motorcycle]
  What do we drive on the road?: [car, truck, bus]
  What carries heavy goods?: [truck]
  What floats on the water?: [boat, surfboard]
  What is flying in the sky?: [airplane, kite]
  What controls the traffic?: [traffic light, stop sign]
  What do firefighters connect a hose to?: [fire hydrant]
  Where do drivers pay to park?: [parking meter]
  What can you sit on?: [bench, chair, couch]
  What furniture is used for resting?: [bench, chair, couch, bed]
  Where do we sleep?: [bed]
  What furniture do we eat at?: [dining table]
  What is used to carry belongings?: [backpack, handbag, suitcase]
  What do we pack for a trip?: [backpack, suitcase]
  What keeps you dry in bad weather?: [umbrella]
  What gives shade?: [umbrella]
  What is worn around the neck?: [tie]
  What is thrown in this game?: [frisbee, sports ball]
  What round thing do we play with?: [frisbee, sports ball]
  What is used to hit the ball?: [baseball bat, tennis racket]
  What protects the player's hand?: [baseball glove]
  What is used to slide on snow?: [skis, snowboard]
  What is used to ride the waves?: [surfboard]
  What board has wheels?: [skateboard]
  What toy can a child play with?: [kite, teddy bear]
  What do we drink from?: [bottle, cup, wine glass]
  What can hold a liquid?: [bottle, cup, wine glass, bowl, vase]
  What do we pour coffee into?: [cup]
  What utensil do we eat with?: [fork, spoon]
  What is used for stirring?: [spoon]
  What is sharp and used for cutting?: [knife, scissors]
  What is soup served in?: [bowl]
  What fruit is this?: [banana, apple, orange]
  What vegetable is shown?: [broccoli, carrot]
  What can we eat?: [banana, apple, orange, sandwich, broccoli, carrot, hot dog, pizza, donut, cake]
  What is sweet?: [donut, cake]
  What needs watering to grow?: [potted plant]
  What do we put flowers in?: [vase]
  What do we flush?: [toilet]
  Where do we wash our hands?: [sink]
  What has a screen?: [tv, laptop, cell phone]
  What do we watch programs on?: [tv]
  What device is used for working online?: [laptop]
  What moves the cursor?: [mouse]
  What do we type on?: [keyboard, laptop]
  What changes the channel?: [remote]
  What is used to call someone?: [cell phone]
  What appliance cooks food?: [microwave, oven, toaster]
  What keeps food cold?: [refrigerator]
  What can we read?: [book]
  What shows the hour?: [clock]
  What time is it?: [clock]
  What do we clean our teeth with?: [toothbrush]
  What dries wet hair?: [hair drier]

# Questions that describe a caption's phrase, by its last word.
described_phrases:
  What is worn on the head?: [hat, cap, helmet, bandanna, headband, beanie]
  What is worn on the face?: [glasses, sunglasses, goggles, mask]
  What do we wear on our feet?: [shoes, boots, sneakers, sandals, shoe]
  What is worn on the legs?: [pants, jeans, shorts]
  What keeps the hands warm?: [gloves, glove]
  What is worn to stay warm?: [jacket, coat, sweater, scarf]
  What is used to make music?: [guitar, drum, drums, violin, piano, saxophone, instrument]
  What is used to take pictures?: [camera]
  What makes a voice louder?: [microphone]
  What gives people information?: [sign, banner, newspaper, map]
  What do we put things in?: [bag, basket, bucket, box, purse, cart]
  What can you look through?: [window, telescope]
  What opens to let people in?: [door, gate]
  What marks a boundary?: [fence, railing]
  What has leaves and branches?: [tree]
  What waves in the wind?: [flag]
  What tool is being used?: [hammer, shovel, broom, saw, brush, ladder, rope]
